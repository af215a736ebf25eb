import linking
from tests.suggestapp.models import Shop


@linking.register(Shop)
class ShopEntity(linking.Entity):
    scope = "tenant"
    licence = linking.Key("licence")
    lookalikes = {"name": "name"}

    def get_queryset(self):
        return Shop.objects.filter(closed=False)
