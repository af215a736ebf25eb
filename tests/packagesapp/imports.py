from importer import Link, LinkedResource, Path
from tests.packagesapp import models


def resource(model, *, meta=None, **declared):
    """It can be found again by its dotted path, as ``<Model>Resource``."""
    options = type("Meta", (), {"model": model, "exclude": ("id",), **(meta or {})})
    return type(LinkedResource)(
        f"{model.__name__}Resource", (LinkedResource,), {"__module__": __name__, "Meta": options, **declared}
    )


PlainResource = resource(models.Plain)
DefaultsResource = resource(models.Defaults)
FancyResource = resource(models.Fancy)
SignResource = resource(models.Sign)
PatientResource = resource(models.Patient)
VisitResource = resource(models.Visit, patient=Link(name="patient", ssn="ssn", diagnosis="diagnosis"))
CinemaResource = resource(models.Cinema, meta={"exclude": (), "import_id_fields": ("name",)})
GenreResource = resource(models.Genre, parent=Link(name="parent"))
ShelfResource = resource(models.Shelf)
StudioResource = resource(models.Studio)
FilmResource = resource(models.Film, studio=Link(name="studio"), cast=Link(name="cast"))
TapeResource = resource(
    models.Tape,
    genre=Path(name="genre"),
    shelf=Link(name="shelf"),
    room=Link(name="room"),
    aisle=Path(name="aisle"),
)
