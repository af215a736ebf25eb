import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linking.errors import Refused
from linking.normalise import configure, domain, email_domain, url


@pytest.mark.parametrize(
    "value",
    [
        "acme.example",
        "https://www.Acme.example/about",
        " HTTP://WWW.ACME.EXAMPLE.:8080?a=b@other.example\t",
        "//acme.example#top",
        "http//acme.example",
        "http://https://acme.example",
        "http://info@acme.example",
        "acme.example/@other.example",
        "\uff41cme\u3002example",
    ],
)
def test_spellings_of_one_domain(value):
    assert domain(value) == "acme.example"


@pytest.mark.parametrize(
    "host", ["law.uni.example", "acme.wordpress.com", "hp.myshopify.com", "acme.github.io", "http.example"]
)
def test_an_owners_host_is_kept_whole(host):
    assert domain(f"https://{host}/") == host


def test_an_international_domain_equals_its_ascii_form():
    assert domain("www.Bücher.example") == domain("xn--bcher-kva.example") == "xn--bcher-kva.example"


@pytest.mark.parametrize(
    "value",
    [
        *("https://", "tbd", "http://n/a", "n.a.", "1.5", "www.", "www.acme", "a..example", "ü..example"),
        *("acme corp.example", "a.example, b.example", "192.0.2.1"),
        *("gmail.com", "http://bob@gmail.com", "hey.com", "wordpress.com", "linktr.ee/acme"),
        *("m.facebook.com/acme", "de-de.facebook.com/acme", "uk.linkedin.com/company/acme"),
        *("sites.google.com/view/acme", "maps.google.de/?cid=1", "www.tripadvisor.co.uk/acme"),
    ],
)
def test_junk_and_shared_hosts_are_no_key(value):
    assert domain(value) is None


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["http://", "www.", "a", "b-1", ".", ".example", "/", "@", ":"])).map("".join)
)
def test_the_quick_path_equals_the_full_one(value):
    assert domain(value) == domain(f" {value}")


def test_email_domain():
    assert email_domain(" Bob@Acme.example ") == "acme.example"
    for value in ("bob@gmail.com", "acme.example", "bob@", "a@a.example;b@b.example"):
        assert email_domain(value) is None


def test_a_site_changes_both_lists():
    configure(
        shared_hosts_add=["https://Pages.example"],
        shared_hosts_remove=["facebook.com"],
        free_mail_add=["post.example"],
        free_mail_remove=["hey.com"],
    )
    assert [domain(host) for host in ("pages.example/a", "m.pages.example", "post.example")] == [None] * 3
    for host in ("facebook.com", "m.facebook.com", "hey.com", "acme.pages.example"):
        assert domain(host) == host


@pytest.mark.parametrize("hosts", ["pages.example", ["pages"]])
def test_a_mistaken_list_is_refused(hosts):
    with pytest.raises(Refused, match="shared_hosts_add"):
        configure(shared_hosts_add=hosts)


@pytest.mark.parametrize(
    ("value", "key"),
    [
        ("http://www.Kopi.example/menu/?utm_source=maps&b=2&a=1", "kopi.example/menu?a=1&b=2"),
        ("https://kopi.example:443/?fbclid=1&gclid=2", "kopi.example"),
        ("kopi.example:8000/Menu#/tea", "kopi.example:8000/Menu#/tea"),
        ("https://www.facebook.com/kopi/", "facebook.com/kopi"),
        ("https://www.facebook.com/", None),
        ("http://bob@gmail.com", "bob@gmail.com"),
        ("http://192.0.2.1/a", "192.0.2.1/a"),
        ("tbd", None),
    ],
)
def test_url(value, key):
    assert url(value) == key


@pytest.mark.parametrize(
    "value",
    [
        *(
            "shopee.com.my/acme",
            "s.lazada.co.th/a",
            "www.foodpanda.sg/restaurant/a",
            "shopee.vn",
            "wolt.com/a",
        ),
        *(
            "produto.mercadolivre.com.br/a",
            "food.grab.com/my/a",
            "www.zoominfo.com/c/acme",
            "yellowpages.my/a",
        ),
        *("none.com", "a@noemail.com", "a@streamyx.com", "a@tm.net.my", "a@hotmail.my", "a@live.com.my"),
    ],
)
def test_marketplaces_directories_placeholders_and_providers_are_no_key(value):
    assert domain(value) is None


@pytest.mark.parametrize("host", ["shopee.example", "myshopee.com", "live.acme.com", "acme.en.alibaba.com"])
def test_a_host_that_only_resembles_a_shared_one_is_a_key(host):
    assert domain(host) == host


def test_a_brands_country_form_can_be_freed():
    configure(free_mail_remove=["live.io"], shared_hosts_remove=["shopee.sg"])
    assert [domain(host) for host in ("live.io", "shopee.sg", "shopee.vn")] == ["live.io", "shopee.sg", None]
