"""Shows an autoscaler how many more trials could run."""

from __future__ import annotations

from typing import Any

import ray
from ray.util import placement_group, remove_placement_group


class Demand:
    """An autoscaler acts on waiting tasks and groups. These are empty: a proposal would go stale.

    Unlike `request_resources`, they end with a killed driver and override no one's request.
    """

    def __init__(self, task_options: dict[str, Any], bundles: list[dict[str, float]]) -> None:
        self._task = ray.remote(max_calls=0, **task_options)(lambda: None)
        self._bundles = bundles
        self._waiting: dict[Any, Any] = {}  # what is ready once there is room, and its group

    def show(self, missing: int, selector: dict[str, str] | None) -> None:
        """Keep `missing` of them waiting, for nodes that `selector` accepts."""
        waiting = list(self._waiting)
        for placed in ray.wait(waiting, num_returns=len(waiting), timeout=0)[0] if waiting else ():
            if group := self._waiting.pop(placed):
                remove_placement_group(group)
        for _ in range(missing - len(self._waiting)):
            if len(self._bundles) == 1:
                self._waiting[self._task.options(label_selector=selector).remote()] = None
            else:
                group = spread(self._bundles, [selector or {}] * len(self._bundles))
                self._waiting[group.ready()] = group

    def withdraw(self) -> None:
        for placeholder, group in self._waiting.items():
            if group:
                remove_placement_group(group)
            else:
                ray.cancel(placeholder)


def spread(bundles: list[dict[str, float]], selectors: list[dict[str, str]]) -> Any:
    """Reserve each bundle on a node of its own, all or nothing."""
    return placement_group(bundles, "STRICT_SPREAD", bundle_label_selector=selectors)
