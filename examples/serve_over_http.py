"""Rank candidates over HTTP with Flask, on this machine only.

python serve_over_http.py served 8000
curl localhost:8000/rank --json '{"context": {"user": "u1"}, "candidates": [{"item": "i1"}, {"item": "i2"}]}'
"""

import sys

from flask import Flask, request

from autoctr import AutoCTRError, Scorer


def create_app(folder: str) -> Flask:
    app, scorer = Flask(__name__), Scorer(folder)  # one scorer serves all threads
    app.config["MAX_CONTENT_LENGTH"] = 10_000_000

    @app.post("/rank")
    def rank():
        body = request.get_json(silent=True)
        if not isinstance(body, dict) or not {"context", "candidates"} <= body.keys():
            return {"error": "Send a JSON object with 'context' and 'candidates'."}, 400
        try:
            return {"probabilities": scorer.rank(body["context"], body["candidates"]).tolist()}
        except AutoCTRError as error:
            return {"error": str(error)}, 400

    return app


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    create_app(sys.argv[1]).run("127.0.0.1", int(sys.argv[2]))
