import { invalid } from "../base/errors.ts";
import { RunError } from "../base/failure.ts";
import { quote, suggest } from "../base/messages.ts";
import { isComponent } from "./task/component.ts";
import { PYTHON_HOST } from "./task/engines/python.ts";
import { COMPONENT_SECTION, sectionsOfComponent } from "./wasm/component-sections.ts";

/** The engines whose interpreter the fleet stores. An interpreter has its engine's name. */
export const INTERPRETERS = ["python"];

export function checkInterpreterName(name: string): string {
  if (INTERPRETERS.includes(name)) return name;
  throw invalid(`There is no interpreter ${quote(name)}`, suggest(name, INTERPRETERS));
}

/** @throws unless the file is what `dunlin interpreter build python` makes. */
export function checkInterpreter(bytes: Uint8Array, label: string): void {
  const problem = problemOf(bytes);
  if (problem === undefined) return;
  throw invalid(
    `${label} is not a Python interpreter for Dunlin: ${problem}`,
    "Make one with `dunlin interpreter build python FILE`. Other builds of Python can run as Wasm modules.",
  );
}

function problemOf(bytes: Uint8Array): string | undefined {
  if (!isComponent(bytes)) return "it is not a WebAssembly component";
  const host = `${PYTHON_HOST.name}@${PYTHON_HOST.version}`;
  try {
    const importsHost = sectionsOfComponent(bytes).some(
      ({ id, body }) => id === COMPONENT_SECTION.import && Buffer.from(body).includes(host),
    );
    return importsHost ? undefined : `it does not import ${host}`;
  } catch (error) {
    if (error instanceof RunError) return "it is damaged or cut short";
    throw error;
  }
}
