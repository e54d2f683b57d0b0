"""earvox inside the field's own tools. Each module needs its tool installed."""
