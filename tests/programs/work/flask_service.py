import flask
import handling

app = flask.Flask(__name__)
app.get("/")(handling.handle)
handling.announce_worker()
