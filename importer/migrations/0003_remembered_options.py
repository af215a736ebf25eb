import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("importer", "0002_journal"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="error_code",
            field=models.JSONField(help_text="The error as a Message, if it was one.", null=True),
        ),
        migrations.AddField(
            model_name="columnmapping",
            name="confirmed_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="columnmapping",
            name="options",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="draft",
            name="by_header",
            field=models.JSONField(
                help_text="The choices made by hand, kept when it is read again.", null=True
            ),
        ),
    ]
