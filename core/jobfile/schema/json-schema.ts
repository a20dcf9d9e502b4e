import * as z from "zod";

export type JsonSchema = { [keyword: string]: unknown; properties?: Record<string, JsonSchema> };

/** Describes what a schema takes, where a transform hides that. */
type Outline = (writer: JsonSchemaWriter) => JsonSchema;

const outlines = new WeakMap<z.core.$ZodType, Outline>();

export function outlined<T extends z.ZodType>(schema: T, outline: Outline): T {
  outlines.set(schema, outline);
  return schema;
}

interface WriterOptions {
  /** Whether a number or a flag may stand for text, as in a file that someone has typed. */
  isLenient?: boolean;
  /** The schemas that are referred to, rather than repeated. */
  references?: ReadonlyMap<z.core.$ZodType, string>;
}

/** Zod's own conversion would show each of our forgiving fields as the text that it is read from. */
export class JsonSchemaWriter {
  readonly isLenient: boolean;
  readonly #references: ReadonlyMap<z.core.$ZodType, string>;

  constructor({ isLenient = false, references = new Map() }: WriterOptions = {}) {
    this.isLenient = isLenient;
    this.#references = references;
  }

  of(schema: z.core.$ZodType): JsonSchema {
    const $ref = this.#references.get(originalOf(schema));
    return $ref ? { $ref, ...descriptionOf(schema) } : this.inFull(schema);
  }

  inFull(schema: z.core.$ZodType): JsonSchema {
    const shape =
      outlines.get(originalOf(schema))?.(this) ?? this.#shapeOf(schema as z.core.$ZodTypes);
    return { ...shape, ...descriptionOf(schema) };
  }

  objectOf(shape: z.core.$ZodShape): JsonSchema {
    const entries = Object.entries(shape);
    const required = entries.filter(([, field]) => !z.safeParse(field, undefined).success);
    return {
      type: "object",
      properties: Object.fromEntries(entries.map(([key, field]) => [key, this.of(field)])),
      ...(required.length > 0 && { required: required.map(([key]) => key) }),
    };
  }

  #shapeOf({ _zod: { def } }: z.core.$ZodTypes): JsonSchema {
    switch (def.type) {
      case "string":
      case "boolean":
        return { type: def.type };
      case "number":
        return { type: "format" in def ? "integer" : "number" };
      case "enum":
        return { type: "string", enum: Object.values(def.entries) };
      case "literal":
        return { const: def.values[0] };
      case "object":
        return this.objectOf(def.shape);
      case "array":
        return { type: "array", items: this.of(def.element) };
      case "record":
        return { type: "object", additionalProperties: this.of(def.valueType) };
      case "nullable":
        return { anyOf: [this.of(def.innerType), { type: "null" }] };
      case "optional":
      case "default":
      case "prefault":
        return this.of(def.innerType);
      case "pipe":
        return this.of(def.in._zod.def.type === "transform" ? def.out : def.in);
      case "intersection":
        return merged(this.inFull(def.left), this.inFull(def.right));
      case "unknown":
        return {};
      default:
        throw new Error(`A schema of the type ${def.type} needs an outline`);
    }
  }
}

/** Describing a schema makes a copy of it. */
function originalOf(schema: z.core.$ZodType): z.core.$ZodType {
  return schema._zod.parent ? originalOf(schema._zod.parent) : schema;
}

function descriptionOf(schema: z.core.$ZodType): JsonSchema {
  const description = z.globalRegistry.get(schema)?.description;
  return description ? { description } : {};
}

function merged(...objects: JsonSchema[]): JsonSchema {
  return {
    type: "object",
    properties: Object.assign({}, ...objects.map(({ properties }) => properties)),
    required: [...new Set(objects.flatMap(({ required }) => required ?? []))],
  };
}
