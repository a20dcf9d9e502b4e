import { Ajv2020 } from "ajv/dist/2020.js";
import { expect } from "vitest";

/** Holds replies to the OpenAPI document, and more strictly: a field that it does not name is a fault. */
class Contract {
  /** The operations that have answered as they say they do. */
  proven = new Set();
  #ajv = new Ajv2020({ strict: false });

  constructor(document) {
    this.#ajv.addSchema({ components: closed(document.components) }, "api");
    this.operations = Object.entries(document.paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => ({
        ...operation,
        methods: [
          method.toUpperCase(),
          ...(operation.description.match(/\w+(?= does the same)/g) ?? []),
        ],
        pattern: new RegExp(`^${path.replace(/{\w+}/g, "[^/]+")}/?$`),
      })),
    );
  }

  async check(method, response) {
    const { pathname } = new URL(response.url);
    const operation = this.operations.find(
      ({ methods, pattern }) => methods.includes(method) && pattern.test(pathname),
    );
    const type = response.headers.get("Content-Type")?.split(";")[0];
    const what = `${method} ${pathname}: ${response.status} ${type}`;
    if (!operation) return;
    const { content } = operation.responses[response.status] ?? operation.responses.default;
    expect(Object.keys(content), what).toContain(type);
    const { schema } = content[type];
    if (schema) {
      const matches = this.#ajv.getSchema(`api${schema.$ref}`);
      matches(await response.clone().json());
      expect(matches.errors, what).toBeNull();
    }
    if (response.ok) this.proven.add(operation.operationId);
  }
}

function closed(schema) {
  if (typeof schema !== "object") return schema;
  if (Array.isArray(schema)) return schema.map(closed);
  const parts = Object.fromEntries(
    Object.entries(schema).map(([key, part]) => [key, closed(part)]),
  );
  return schema.type === "object" && schema.properties
    ? { additionalProperties: false, ...parts }
    : parts;
}

let contract = null;

/** Every orchestrator has the same document, so it is fetched once. */
export async function contractAt(url) {
  contract ??= await fetch(`${url}/api/v1/openapi.json`)
    .then(async (response) => new Contract(await response.json()))
    // This one may just have been killed.
    .catch(() => undefined);
  return contract;
}
