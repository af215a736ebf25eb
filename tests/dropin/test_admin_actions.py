import django
import pytest
from django.contrib import admin

from importer.crm.admin import TagAdmin
from importer.crm.models import Tag


@pytest.mark.skipif(django.VERSION < (6, 1), reason="Earlier versions have actions on the list only.")
def test_the_mixin_leaves_a_sites_change_form_actions_alone(rf, admin_user):
    form = admin.ActionLocation.CHANGE_FORM

    @admin.action(location=form)
    def archive(model_admin, request, queryset):
        pass

    own = type("OwnAdmin", (TagAdmin,), {"actions": [archive]})(Tag, admin.site)
    request = rf.get("/")
    request.user = admin_user
    assert list(own.get_actions(request, action_location=form)) == ["archive"]
    assert "merge_selected" in own.get_actions(request)
