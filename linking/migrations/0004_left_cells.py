from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("linking", "0003_queue_index"),
    ]

    operations = [
        migrations.AlterField(
            model_name="binding",
            name="kind",
            field=models.CharField(
                choices=[
                    ("row", "Row"),
                    ("link", "Link"),
                    ("discarded", "Discarded"),
                    ("feed", "Feed"),
                    ("saying", "Saying"),
                    ("left", "Left"),
                ],
                db_collation="C",
                max_length=16,
            ),
        ),
    ]
