interface Cache<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value that a `Map` or a `WeakMap` has for the key. The first call computes it. */
export function remembered<Key, Value>(
  cache: Cache<Key, Value>,
  key: Key,
  compute: () => Value,
): Value {
  const value = cache.get(key) ?? compute();
  cache.set(key, value);
  return value;
}
