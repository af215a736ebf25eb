import pytest

from importer.crm.aliases import COMPANY, CONTACT, PRODUCT
from importer.reading import Fallback, header_key, map_columns, recogniser
from linking.errors import Refused
from tests.importer.reading.files import read

TARGETS = {"email": ["E-mail Address"], "phone": [Fallback("Work"), Fallback("Mobile")], "work": []}


def test_case_spacing_and_punctuation_do_not_matter():
    assert {header_key(cell) for cell in ("First Name ", "first_name", "FIRST-NAME*", "\ufeffFirstName")} == {
        "firstname"
    }


def test_ignored_columns_are_listed():
    columns = map_columns(["Shoe", " e-mail address", "", "Shoe"], TARGETS, {})
    assert (columns.positions, columns.ignored) == ({"email": 1}, ["Shoe", "column 3", "Shoe"])


def test_a_fallback_yields_and_is_listed():
    assert map_columns(["Mobile"], TARGETS, {}).positions == {"phone": 0}
    columns = map_columns(["Mobile", "Phone", "Work"], TARGETS, {})
    assert (columns.positions, columns.ignored) == ({"phone": 1, "work": 2}, ["Mobile"])


@pytest.mark.parametrize(
    ("header", "explicit", "positions"),
    [
        (["email", "Other Mail"], {"other mail": "email"}, {"email": 1}),
        (["email", "phone"], {"email": ""}, {"phone": 1}),
        (["email", "email"], {"column 2": ""}, {"email": 0}),
        (["email", "phone"], {"email": "phone", "phone": "email"}, {"phone": 0, "email": 1}),
        (["#", "%"], {"%": "Phone"}, {"phone": 1}),
    ],
)
def test_an_explicit_mapping_wins(header, explicit, positions):
    assert map_columns(header, TARGETS, explicit).positions == positions


@pytest.mark.parametrize(
    ("header", "explicit", "cause"),
    [
        (["colour"], {}, "No column is known.*'colour'.*email, phone.*--map"),
        (["email", "email"], {}, "would fill email"),
        (["Email", "E-mail Address"], {}, "'Email'.*'E-mail Address'.*--map"),
        (["a", "b"], {"a": "email", "b": "email"}, "would fill email"),
        (["email"], {"mail": "email"}, "column 'mail'.*'email'"),
        (["email"], {"email": "mail"}, "field 'mail'.*email, phone"),
    ],
)
def test_refusals(header, explicit, cause):
    with pytest.raises(Refused, match=cause):
        map_columns(header, TARGETS, explicit)


# Each cell holds the name of the field that it should fill.
EXPORTS = {
    "LinkedIn": 'Notes:\n"Some e-mails, alas, are missing."\n\nFirst Name,Last Name,URL,'
    "Email Address,Company,Position\n"
    "first_name,last_name,,email,company,",
    "Google": "First Name,Last Name,Organization Name,Labels,E-mail 1 - Label,E-mail 1 - Value,"
    "E-mail 2 - Value,"
    "Phone 1 - Value\nfirst_name,last_name,company,tags,,email,,phone",
    "older Google": "Name,Given Name,Family Name,Group Membership,E-mail 1 - Value,Organization 1 - Name\n"
    ",first_name,last_name,tags,email,company",
    "Outlook": "Title,First Name,Last Name,Company,Job Title,Home City,Business City,Home Phone,"
    "Business Phone,"
    "Mobile Phone,Company Main Phone,Primary Phone,Categories,E-mail Address,E-mail 2 Address,Web Page\n"
    ",first_name,last_name,company,,,city,,phone,,,,tags,email,,",
    "HubSpot": "Record ID,First Name,Last Name,Email,Work email,Phone Number,Mobile Phone Number,"
    "Associated Company,"
    "Company name,Company Domain Name\n,first_name,last_name,email,,phone,,,company,company_domain",
    "HubSpot, linked": "Record ID,Email,Associated Company\n,email,company",
    "Salesforce": "FirstName,LastName,Email,Phone,MobilePhone,Account Name\nfirst_name,last_name,"
    "email,phone,,company\n"
    '\n"My report"\nCopyright (c) 2026 Acme, inc. All rights reserved.\n"Grand Totals (1 record)"',
    "Pipedrive": "Person - Name,Person - First name,Person - Last name,Person - Organization,"
    "Person - Email - Home,"
    "Person - Email - Work,Person - Phone - Work,Person - Phone - Mobile\n,first_name,last_name,"
    "company,,email,phone,",
    "Mailchimp": "Email Address,First Name,Last Name,NOTES,NOTES,TAGS\nemail,first_name,last_name,,,tags",
}


@pytest.mark.parametrize("source", EXPORTS)
def test_contact_exports_need_no_mapping(source):
    header, cells = read(EXPORTS[source], recogniser(CONTACT, {})).grid
    assert map_columns(header, CONTACT, {}).positions == {cell: at for at, cell in enumerate(cells) if cell}


@pytest.mark.parametrize("aliases", [CONTACT, COMPANY, PRODUCT])
def test_each_alias_finds_its_own_field(aliases):
    for field, names in aliases.items():
        for name in names:
            assert map_columns([name], aliases, {}).positions == {field: 0}
