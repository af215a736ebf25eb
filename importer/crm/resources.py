import importer
from importer.crm import aliases
from importer.crm.models import Company, Contact, Product


@importer.register("companies")
class CompanyResource(importer.LinkedResource):
    parent = importer.Link(name="parent")

    class Meta:
        model = Company
        name = "Companies"
        fields = ("name", "website", "email", "phone", "address", "city", "parent")
        aliases = aliases.COMPANY


@importer.register("contacts")
class ContactResource(importer.LinkedResource):
    company = importer.Link(name="company", website="company_domain")
    tags = importer.Link(name="tags")

    class Meta:
        model = Contact
        name = "Contacts"
        fields = ("email", "first_name", "last_name", "phone", "city", "company", "tags")
        aliases = aliases.CONTACT


@importer.register("products")
class ProductResource(importer.LinkedResource):
    class Meta:
        model = Product
        name = "Products"
        fields = ("sku", "name", "qty", "price", "available_on", "active")
        aliases = aliases.PRODUCT
