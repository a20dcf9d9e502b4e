/** The ID of the advisory lock. Any number works, as long as all orchestrators use the same one. */
const SCHEMA_LOCK = 0x64756e6c;

/** Values are text, since `jsonb` refuses a NUL and reorders keys. The collation sorts keys by their bytes. */
export const ENTRY_COLUMNS = `key text COLLATE "C" PRIMARY KEY, value text NOT NULL`;

export const SCHEMA = `
  SELECT pg_advisory_xact_lock(${SCHEMA_LOCK});
  CREATE TABLE IF NOT EXISTS dunlin_entries (${ENTRY_COLUMNS});
  CREATE TABLE IF NOT EXISTS dunlin_fleet (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    ca_fingerprint text,
    blobs text
  );
  CREATE TABLE IF NOT EXISTS dunlin_lease (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    epoch bigint NOT NULL DEFAULT 0,
    holder text,
    url text,
    expires_at timestamptz NOT NULL DEFAULT '-infinity'
  );
  CREATE TABLE IF NOT EXISTS dunlin_orchestrators (url text PRIMARY KEY, seen_at timestamptz NOT NULL);
  INSERT INTO dunlin_fleet SELECT WHERE NOT EXISTS (SELECT FROM dunlin_fleet);
  INSERT INTO dunlin_lease SELECT WHERE NOT EXISTS (SELECT FROM dunlin_lease);`;
