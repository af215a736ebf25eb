import linking
from importer.crm.models import Company, Contact, Product, Tag
from linking import normalise


@linking.register(Company)
class CompanyEntity(linking.Entity):
    domain = linking.Key(website=normalise.domain, priority=80).otherwise(email=normalise.email_domain)
    name = linking.Key(name=normalise.organisation, priority=10, weak=True)

    normalisers = {"phone": normalise.phone}
    lookalikes = {
        "name": "name",
        "address": "address",
        "phone": "phone",
        "website": "website",
        "email": "email",
        "city": "place",
    }


@linking.register(Contact)
class ContactEntity(linking.Entity):
    email = linking.Key(email=normalise.email)

    normalisers = {"phone": normalise.phone}
    lookalikes = {
        "first_name": "person",
        "last_name": "person",
        "email": "email",
        "phone": "phone",
        "city": "place",
    }


@linking.register(Tag)
class TagEntity(linking.Entity):
    name = linking.Key("name")


@linking.register(Product)
class ProductEntity(linking.Entity):
    sku = linking.Key("sku")
