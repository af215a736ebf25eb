import linking
from tests.compatapp.models import Shelf


@linking.register(Shelf)
class ShelfEntity(linking.Entity):
    scope = "shop"
    code = linking.Key("code")
