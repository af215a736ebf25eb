"""What an undo must cope with: unique values, through rows, stamps, soft deletion, tenants."""

from django.contrib.contenttypes.fields import GenericForeignKey
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils import timezone

from tests import seeded


class Room(models.Model):
    name = models.CharField(max_length=50)


class Course(models.Model):
    name = models.CharField(max_length=50)


class Student(models.Model):
    name = models.CharField(max_length=50)
    locker = models.CharField(max_length=10, unique=True, null=True, blank=True)
    fee = models.DecimalField(max_digits=8, decimal_places=2, null=True, blank=True)
    extras = models.JSONField(null=True, blank=True)
    joined_on = models.DateField(default=timezone.now)
    saved_at = models.DateTimeField(auto_now=True)
    room = models.ForeignKey(Room, models.CASCADE)
    friends = models.ManyToManyField("self", blank=True)
    courses = models.ManyToManyField(Course, through="Enrolment", blank=True)


class Boarder(Student):
    bed = models.CharField(max_length=10, blank=True)


class Enrolment(models.Model):
    student = models.ForeignKey(Student, models.CASCADE)
    course = models.ForeignKey(Course, models.CASCADE)
    role = models.CharField(max_length=20)
    grade = models.IntegerField(null=True)
    made_at = models.DateTimeField(auto_now_add=True)


class Exam(models.Model):
    enrolment = models.ForeignKey(Enrolment, models.CASCADE)


class Remark(models.Model):
    content_type = models.ForeignKey(ContentType, models.CASCADE)
    object_id = models.TextField()
    about = GenericForeignKey()


class Living(models.Manager):
    def get_queryset(self):
        return super().get_queryset().filter(deleted_at=None)


class Teacher(models.Model):
    id = models.UUIDField(primary_key=True, default=seeded.uuid4)
    school = models.CharField(max_length=10)
    name = models.CharField(max_length=50)
    subject = models.CharField(max_length=50, blank=True)
    deleted_at = models.DateTimeField(null=True, blank=True)

    objects = Living()

    def delete(self, *args, **kwargs):
        self.deleted_at = timezone.now()
        self.save()
