import * as z from "zod";

export type JsonSchema = { [keyword: string]: unknown; properties?: Record<string, JsonSchema> };

/** Describes the input of a schema whose transform hides it. */
type Outline = (writer: JsonSchemaWriter) => JsonSchema;

// Unlike a Map, a registry also finds the copies that `describe` makes of a schema.
const outlines = z.registry<{ outline: unknown }>();

export function outlined<T extends z.ZodType>(schema: T, outline: Outline): T {
  outlines.add(schema, { outline });
  return schema;
}

interface WriterOptions {
  /** Whether a number or a boolean is accepted as text, as it is in a job file. */
  isLenient?: boolean;
  /** The `$ref` of each schema that is referred to instead of repeated. */
  references?: ReadonlyMap<z.core.$ZodType, string>;
}

/** Zod's conversion to JSON Schema, with outlines and references applied. */
export class JsonSchemaWriter {
  readonly isLenient: boolean;
  readonly #references = z.registry<{ $ref: string }>();
  /** Outlines convert their children again, which would take exponential time without a cache. */
  readonly #outlined = new Map<Outline, JsonSchema>();

  constructor({ isLenient = false, references = new Map() }: WriterOptions = {}) {
    this.isLenient = isLenient;
    for (const [schema, $ref] of references) this.#references.add(schema, { $ref });
  }

  of(schema: z.core.$ZodType): JsonSchema {
    return this.#convert(schema);
  }

  /** Writes the schema itself even if it has a reference. */
  inFull(schema: z.core.$ZodType): JsonSchema {
    return this.#convert(schema, this.#references.get(schema)?.$ref);
  }

  objectOf(shape: z.core.$ZodShape): JsonSchema {
    return this.of(z.object(shape));
  }

  #convert(schema: z.core.$ZodType, expandedRef?: string): JsonSchema {
    const { $schema, ...converted } = z.toJSONSchema(schema, {
      io: "input",
      override: ({ zodSchema, jsonSchema }) => {
        const $ref = this.#references.get(zodSchema)?.$ref;
        const replacement = $ref && $ref !== expandedRef ? { $ref } : this.#outlineOf(zodSchema);
        if (replacement) {
          for (const key in jsonSchema) if (key !== "description") delete jsonSchema[key];
          Object.assign(jsonSchema, replacement);
        } else correct(zodSchema, jsonSchema as JsonSchema);
      },
    });
    return converted as JsonSchema;
  }

  #outlineOf(schema: z.core.$ZodType): JsonSchema | undefined {
    if (schema instanceof z.ZodIntersection)
      return merged(this.inFull(schema.def.left), this.inFull(schema.def.right));
    const outline = outlines.get(schema)?.outline as Outline | undefined;
    if (outline && !this.#outlined.has(outline)) this.#outlined.set(outline, outline(this));
    return outline && this.#outlined.get(outline);
  }
}

function correct(schema: z.core.$ZodType, json: JsonSchema): void {
  // Zod limits every integer to the safe range, which times in nanoseconds exceed.
  if (json.minimum === Number.MIN_SAFE_INTEGER) delete json.minimum;
  if (json.maximum === Number.MAX_SAFE_INTEGER && schema instanceof z.ZodNumber)
    delete json.maximum;
  // Strict validators refuse formats that they don't know, and zod's pattern for times is unreadable.
  if (json.format === "date-time") Object.assign(json, { format: undefined, pattern: undefined });
  if (!(schema instanceof z.ZodObject)) return;
  // Zod treats a preprocessed field with a transform as optional.
  const { shape } = schema;
  const required = Object.keys(shape).filter((key) => !shape[key].safeParse(undefined).success);
  if (required.length > 0) json.required = required;
}

/** Zod writes an intersection as `allOf`, in which a closed object would reject the other's fields. */
function merged(...objects: JsonSchema[]): JsonSchema {
  return {
    type: "object",
    properties: Object.assign({}, ...objects.map(({ properties }) => properties)),
    required: [...new Set(objects.flatMap(({ required }) => required ?? []))],
  };
}
