import factory

from importer.crm.models import Company, Contact, Product, Tag


class CompanyFactory(factory.django.DjangoModelFactory):
    name = factory.Sequence("Company {}".format)

    class Meta:
        model = Company


class ContactFactory(factory.django.DjangoModelFactory):
    email = factory.Sequence("contact{}@mail.example".format)

    class Meta:
        model = Contact


class TagFactory(factory.django.DjangoModelFactory):
    name = factory.Sequence("tag {}".format)

    class Meta:
        model = Tag


class ProductFactory(factory.django.DjangoModelFactory):
    sku = factory.Sequence("SKU-{}".format)

    class Meta:
        model = Product
