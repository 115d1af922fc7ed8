import handling
from django.conf import settings
from django.core.management import execute_from_command_line
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
urlpatterns = [path("", lambda request: HttpResponse(handling.handle()))]
app = get_wsgi_application()
handling.announce_worker()

if __name__ == "__main__":
    execute_from_command_line()
