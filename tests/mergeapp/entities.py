import linking
from tests.mergeapp.models import Academy, Club, Dancer, Player, Region, Team


@linking.register(Club)
class ClubEntity(linking.Entity):
    name = linking.Key("name")


@linking.register(Team)
class TeamEntity(linking.Entity):
    name = linking.Key("club", "name")


@linking.register(Player)
class PlayerEntity(linking.Entity):
    scope = "league"
    name = linking.Key("name")


@linking.register(Academy)
@linking.register(Dancer)
@linking.register(Region)
class Keyless(linking.Entity):
    pass
