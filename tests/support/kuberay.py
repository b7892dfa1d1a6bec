"""The part of KubeRay's RayJob schema (ray.io/v1, as of 1.6) that the example uses, written from its API reference.

The whole definition takes over 1 MB. A field that is not here is refused: look it up there before adding it.
"""


def _fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_TEXT, _COUNT = {"type": "string"}, {"type": "integer", "minimum": 0}
_POD = {"type": "object"}  # which is Kubernetes' to define
_GROUP = {"template": _POD, "rayStartParams": {"type": "object", "additionalProperties": _TEXT}}
_REPLICAS = dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), _COUNT)
_CLUSTER = _fields(
    ["headGroupSpec"],
    rayVersion=_TEXT,
    authOptions=_fields(mode={"enum": ["disabled", "token"]}),
    headGroupSpec=_fields(["template"], serviceType=_TEXT, **_GROUP),
    workerGroupSpecs={
        "type": "array",
        "items": _fields(
            ["groupName", "template", "minReplicas", "maxReplicas"], groupName=_TEXT, **_REPLICAS, **_GROUP
        ),
    },
)
RAY_JOB = _fields(
    ["apiVersion", "kind", "metadata", "spec"],
    apiVersion={"const": "ray.io/v1"},
    kind={"const": "RayJob"},
    metadata=_fields(["name"], name={"type": "string", "pattern": "^[a-z]([-a-z0-9]*[a-z0-9])?$"}),
    spec=_fields(
        ["rayClusterSpec"],
        entrypoint=_TEXT,
        shutdownAfterJobFinishes={"type": "boolean"},
        backoffLimit=_COUNT,
        submitterPodTemplate=_POD,
        rayClusterSpec=_CLUSTER,
    ),
)
