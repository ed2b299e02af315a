"""The viewer in the browser. Only `server`, `stage`, `panel` and `page` need the `viewer` extra."""
