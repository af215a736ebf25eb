import importer
from importer.crm.models import Contact
from tests.undoapp.models import Boarder, Student, Teacher


class Students(importer.LinkedResource):
    room = importer.Link(name="room")
    friends = importer.Link(name="friends", replace=True)
    courses = importer.Link(name="courses", replace=True, through_defaults={"role": "pupil"})

    class Meta:
        model = Student
        fields = ("name", "locker", "fee", "extras", "room", "friends", "courses")


class Boarders(importer.LinkedResource):
    room = importer.Link(name="room")

    class Meta:
        model = Boarder
        fields = ("name", "locker", "bed", "room")


class Teachers(importer.LinkedResource):
    class Meta:
        model = Teacher
        fields = ("name", "subject")


class Retagging(importer.LinkedResource):
    tags = importer.Link(name="tags", replace=True)

    class Meta:
        model = Contact
        fields = ("email", "tags")
