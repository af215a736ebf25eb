from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("importer", "0002_journal_and_bindings"),
    ]

    operations = [
        migrations.AddField(
            model_name="heldrow",
            name="missed_by",
            field=models.BigIntegerField(help_text="A later snapshot that lacks its id.", null=True),
        ),
        migrations.AddField(
            model_name="source",
            name="digest",
            field=models.TextField(blank=True, db_default="", help_text="Of all its run's rows and options."),
        ),
    ]
