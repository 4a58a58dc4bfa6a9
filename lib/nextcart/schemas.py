"""The tables that a run publishes. Ids are always text, so their type never changes between nights."""

import pyarrow as pa

LISTS = pa.schema(
    {
        "user_id": pa.string(),
        "rank": pa.int32(),
        "product_id": pa.string(),
        "score": pa.float64(),
        "is_repeat": pa.bool_(),
        "reason": pa.string(),
    }
)
SIMILAR_PRODUCTS = pa.schema(
    {"product_id": pa.string(), "rank": pa.int32(), "similar_product_id": pa.string(), "score": pa.float64()}
)
BEST_SELLERS = pa.schema(
    {"attribute": pa.string(), "segment": pa.string(), "rank": pa.int32(), "product_id": pa.string()}
)
REJECTED = pa.schema({"table": pa.string(), "file": pa.string(), "reason": pa.string(), "record": pa.string()})
BASKETS = pa.schema({"user_id": pa.string(), "product_id": pa.string()})
METRICS = pa.schema(
    dict.fromkeys(("model", "slice", "metric"), pa.string())
    | {"k": pa.int32()}
    | dict.fromkeys(("value", "low", "high"), pa.float64())
    | {"users": pa.int64()}
)
