"""What other programs call the crm resources' columns. Case, spacing and punctuation do not matter."""

from importer.reading import Fallback


def _names(*same: str, otherwise: tuple[str, ...] = ()) -> tuple[str, ...]:
    """``same`` are spellings of one column. ``otherwise`` may stand beside it in an export, best first."""
    return (*same, *map(Fallback, otherwise))


CONTACT: dict[str, tuple[str, ...]] = {
    "email": _names(
        "Email Address",
        "E-mail 1 - Value",
        "Person - Email",
        otherwise=(
            "Primary Email",
            "Person - Email - Work",
            "Work Email",
            "Business Email",
            "Contact Email",
            "Person - Email - Home",
            "Person - Email - Other",
        ),
    ),
    "first_name": _names("Given Name", "Forename", "Person - First name"),
    "last_name": _names("Family Name", "Surname", "Person - Last name"),
    "phone": _names(
        "Phone Number",
        "Telephone",
        "Tel",
        "Phone 1 - Value",
        "Person - Phone",
        otherwise=(
            "Business Phone",
            "Work Phone",
            "Person - Phone - Work",
            "Primary Phone",
            "Mobile Phone",
            "Mobile Phone Number",
            "Mobile",
            "Person - Phone - Mobile",
            "Home Phone",
            "Person - Phone - Home",
        ),
    ),
    "city": _names("Town", otherwise=("Business City", "Mailing City", "Address 1 - City", "Home City")),
    "company": _names(
        "Company Name",
        "Organization",
        "Organisation",
        "Organization Name",
        "Organisation Name",
        "Organization 1 - Name",
        "Person - Organization",
        otherwise=("Associated Company", "Account Name", "Company / Account", "Employer", "Firm"),
    ),
    # Not "URL" or "Website": in a list of people, that is the person's own page.
    "company_domain": _names("Company Domain Name", otherwise=("Company Website", "Company URL")),
    "tags": _names("Tag", otherwise=("Labels", "Group Membership", "Categories", "Person - Labels")),
}

COMPANY: dict[str, tuple[str, ...]] = {
    "name": _names(
        "Company Name",
        "Organization Name",
        "Organisation Name",
        otherwise=("Company", "Account Name", "Organization", "Organisation", "Business Name"),
    ),
    "website": _names(
        otherwise=(
            "Website URL",
            "Company Website",
            "Company Domain Name",
            "Company Domain",
            "Domain",
            "Homepage",
            "Organization - Website",
        ),
    ),
    "email": _names("Email Address", otherwise=("Company Email",)),
    "phone": _names("Phone Number", "Telephone", "Tel", otherwise=("Company Phone", "Business Phone")),
    "address": _names(
        otherwise=("Street Address", "Street", "Address 1", "Billing Street", "Organization - Address"),
    ),
    "city": _names("Town", otherwise=("Billing City",)),
    "parent": _names("Parent Company", "Parent Account", "Parent Organization"),
}

PRODUCT: dict[str, tuple[str, ...]] = {
    "sku": _names(otherwise=("Variant SKU", "Product Code", "Item Number", "Item No", "Article Number")),
    "name": _names("Product Name", otherwise=("Item Name", "Product", "Title")),
    "qty": _names("Quantity", otherwise=("Stock", "Stock Quantity", "Quantity on Hand")),
    "price": _names(otherwise=("Unit Price", "Variant Price", "List Price", "Regular Price")),
    "available_on": _names("Available From", "Availability Date"),
    "active": _names("Is Active", otherwise=("Enabled",)),
}
