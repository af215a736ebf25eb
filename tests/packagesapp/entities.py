import linking
from tests.packagesapp import models


class ByName(linking.Entity):
    name = linking.Key("name")


for model in "Plain Defaults Fancy Sign Visit Genre Shelf Room Aisle Studio Actor Film Tape".split():  # noqa: SIM905
    linking.register(getattr(models, model))(ByName)


@linking.register(models.Patient)
class PatientEntity(linking.Entity):
    ssn = linking.Key("ssn", priority=80)
    name = linking.Key("name", priority=10, weak=True)
