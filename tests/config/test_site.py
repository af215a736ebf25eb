from django.db import connection

from tests.processes import manage


def test_the_front_page_leads_to_the_admin(admin_client):
    page = admin_client.get("/", follow=True)
    assert page.redirect_chain == [("/admin/", 302)]
    assert page.text.count("Import and link") == 2


def test_static_files_are_served_without_debug_or_collectstatic(client, settings):
    assert not settings.DEBUG
    response = client.get("/static/admin/css/base.css")
    assert b"body" in response.getvalue()


def test_a_child_process_shares_the_test_database(transactional_db):
    code = "from django.db import connection as c; c.connect(); print(c.connection.info.dbname)"
    out, err = manage("shell", "-v0", "-c", code).communicate()
    assert out.strip() == connection.settings_dict["NAME"], err


def test_each_site_generates_its_own_secret_key_and_keeps_it(make_site):
    code = "from django.conf import settings; print(settings.SECRET_KEY)"
    first, again, other = (make_site(name).run("-c", code) for name in ("one", "one", "two"))
    assert first == again != other
    assert len(first) >= 50
