import linking
from tests.undoapp.models import Boarder, Course, Room, Student, Teacher


@linking.register(Boarder)
@linking.register(Course)
@linking.register(Room)
@linking.register(Student)
class Named(linking.Entity):
    name = linking.Key("name")


@linking.register(Teacher)
class TeacherEntity(Named):
    scope = "school"
