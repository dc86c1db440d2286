"""The real plugin as a player, through `record.php run`."""

import json
import time
from functools import partial

from tests.compat.adjustments import drop_own_state_key
from tests.support.php import RECORDER, php

# The partial hides the function from freezegun, which holds Python's clock still.
_real_time = partial(time.time)


class PluginPlayer:
    is_python = False

    def __init__(self, recording, url):
        self._recording = recording
        self._url = url
        self.clock_ticked = False
        """Whether an action may have run into the next second, which shifts the times that it wrote."""

    def perform(self, action, origin):
        """Do one action on rows stored against `origin`. Return its outcome and the new origin."""
        if action["do"] == "advance":
            return {"returns": None, "calls": []}, origin
        result = json.loads(php(RECORDER, "run", self._recording.path, action["n"], origin, url=self._url))
        self.clock_ticked |= int(_real_time()) != result["origin"] + action["at"]
        for call in result["actions"][0]["calls"]:
            if "state" in call["args"]:  # The plugin gives its steps the whole state.
                drop_own_state_key(call["args"])
        return result["actions"][0], result["origin"]
