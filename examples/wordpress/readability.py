"""The Python step of readability.php. Run it from this folder:

queuety --wp-config /var/www/html --app readability:app work
"""

import re

from queuety import Queuety

app = Queuety()


@app.step
def score(state):
    """The Automated Readability Index, which is about the US school grade that a text asks of its reader."""
    words = re.findall(r"\w+", state["text"])
    sentences = re.findall(r"\w[^.!?]*", state["text"])
    if not words:
        return {"score": 0}
    return {"score": round(4.71 * sum(map(len, words)) / len(words) + 0.5 * len(words) / len(sentences) - 21.43, 1)}
