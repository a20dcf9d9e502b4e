import { messageOf } from "../../../../core/model/errors.ts";
import { RunError } from "../../../../core/model/failure.ts";
import { formatBytes } from "../../../../core/model/resources.ts";
import { quote } from "../../../../core/model/wording.ts";
import { MEMORY_IMPORT, PAGE_BYTES } from "../binary/confine.ts";
import { engineMessageOf } from "../binary/reader.ts";
import type { ModuleRequest, RunRequest } from "../runner-protocol.ts";
import { WASI_MODULE, type Wasi } from "../wasi/wasi.ts";
import { callHost } from "./channel.ts";
import { bindHttpRequest, HTTP_IMPORT } from "./http-request.ts";
import type { Compiled, ModuleCache } from "./module-cache.ts";
import { isMounted, loadModule } from "./module-files.ts";

const LINKED_MODULES_MAX = 32;

interface Unit {
  label: string;
  compiled: Compiled;
  /** The units that it imports from, by module name. */
  providers: Map<string, Unit>;
  instance?: WebAssembly.Instance;
}

/** Finds a task's modules, shares its memory limit among them, and instantiates them in order. */
export class Linker {
  readonly instances: WebAssembly.Instance[] = [];
  readonly #request: RunRequest;
  readonly #cache: ModuleCache;
  readonly #wasi: Wasi;
  /** Providers come before those that import from them. */
  readonly #units = new Map<string, Unit>();
  readonly #seen = new Set<string>();

  constructor(request: RunRequest, cache: ModuleCache, wasi: Wasi) {
    this.#request = request;
    this.#cache = cache;
    this.#wasi = wasi;
  }

  /** The entry module's exports. Start functions run here, so this can trap or exit. */
  link(): WebAssembly.Exports {
    for (const module of this.#request.imports) this.#load(module);
    const entry = this.#load(this.#request.entry);
    const sparePages = this.#sparePagesEach();
    for (const unit of this.#units.values()) this.#instantiate(unit, sparePages);
    return entry.instance?.exports ?? {};
  }

  #load(request: ModuleRequest): Unit {
    const { label, location } = request;
    const key =
      typeof location === "string" ? location.replace(/^\/*/, "/") : `host:${location.hostPath}`;
    const loaded = this.#units.get(key);
    if (loaded) return loaded;
    if (this.#seen.has(key) || this.#seen.size >= LINKED_MODULES_MAX) {
      const problem = this.#seen.has(key)
        ? "is part of an import cycle"
        : `is one of more than ${LINKED_MODULES_MAX} modules`;
      throw new RunError("InvalidModule", `${label} ${problem}`, "Link them into fewer modules.");
    }
    this.#seen.add(key);
    const compiled = loadModule(request, this.#request.mounts, this.#cache);
    const providers = new Map<string, Unit>();
    for (const wanted of compiled.imports) {
      const isOurs =
        wanted.module === WASI_MODULE || isHttpRequest(wanted) || isOwnMemory(compiled, wanted);
      if (isOurs || providers.has(wanted.module)) continue;
      const provider = this.#find(wanted.module);
      if (!provider) throw missingImport(label, wanted);
      providers.set(wanted.module, this.#load(provider));
    }
    const unit = { label, compiled, providers };
    this.#units.set(key, unit);
    return unit;
  }

  #find(name: string): ModuleRequest | undefined {
    const { imports, importable } = this.#request;
    const named = [...imports, ...importable].find(({ names }) => names.includes(name));
    if (named || !isMounted(name, this.#wasi.files)) return named;
    return { label: `The module at ${name}`, names: [name], location: name };
  }

  /** Each memory gets what it starts with, and an equal share of the rest. */
  #sparePagesEach(): number {
    const { memoryBytesMax } = this.#request;
    const memories = [...this.#units.values()].flatMap(({ compiled }) => compiled.memory ?? []);
    const initialPages = memories.reduce((sum, { initial }) => sum + initial, 0);
    const sparePages = Math.floor(memoryBytesMax / PAGE_BYTES) - initialPages;
    if (sparePages >= 0) return Math.floor(sparePages / Math.max(memories.length, 1));
    throw new RunError(
      "MemoryLimit",
      `The task needs ${formatBytes(initialPages * PAGE_BYTES)} of memory to start, and its limit is ${formatBytes(memoryBytesMax)}`,
      "Raise Resources.Memory.",
    );
  }

  #instantiate(unit: Unit, sparePages: number): void {
    const { label, compiled, providers } = unit;
    let memory: WebAssembly.Memory | undefined;
    const resolve = (wanted: WebAssembly.ModuleImportDescriptor): unknown => {
      if (wanted.module === WASI_MODULE) return this.#wasi.bind(wanted.name, () => memory);
      if (isHttpRequest(wanted)) return bindHttpRequest(callHost, () => memory);
      if (isOwnMemory(compiled, wanted)) return this.#newMemory(compiled, sparePages);
      return providers.get(wanted.module)?.instance?.exports[wanted.name];
    };

    // Without prototypes, since the guest chooses the keys.
    const imports: Record<string, Record<string, unknown>> = Object.create(null);
    for (const wanted of compiled.imports) {
      const value = resolve(wanted);
      if (value === undefined) throw missingImport(label, wanted);
      if (value instanceof WebAssembly.Memory) memory = value;
      const namespace = imports[wanted.module] ?? Object.create(null);
      namespace[wanted.name] = value;
      imports[wanted.module] = namespace;
    }
    try {
      unit.instance = new WebAssembly.Instance(compiled.module, imports as WebAssembly.Imports);
    } catch (error) {
      if (!(error instanceof WebAssembly.LinkError)) throw error;
      throw new RunError(
        "MissingImport",
        `${label} can't be linked: ${engineMessageOf(error)}`,
        "Check the import's type.",
      );
    }
    this.instances.push(unit.instance);

    // A library's constructors, by WASI's convention for modules without a `_start`.
    const { _initialize } = unit.instance.exports;
    if (typeof _initialize === "function" && this.#request.entrypoint !== "_initialize")
      _initialize();
  }

  #newMemory({ memory: limits }: Compiled, sparePages: number): WebAssembly.Memory {
    const { initial = 0, maximum = Number.POSITIVE_INFINITY } = limits ?? {};
    try {
      return new WebAssembly.Memory({ initial, maximum: Math.min(maximum, initial + sparePages) });
    } catch (error) {
      throw new RunError(
        "NodeError",
        `The node has no memory for the task: ${messageOf(error)}`,
        "Lower Resources.Memory.",
      );
    }
  }
}

function isHttpRequest({ module, name }: WebAssembly.ModuleImportDescriptor): boolean {
  return module === HTTP_IMPORT.module && name === HTTP_IMPORT.name;
}

function isOwnMemory(
  { memory }: Compiled,
  { module, name, kind }: WebAssembly.ModuleImportDescriptor,
): boolean {
  return (
    memory !== undefined &&
    kind === "memory" &&
    module === MEMORY_IMPORT.module &&
    name === MEMORY_IMPORT.name
  );
}

function missingImport(
  label: string,
  { module, name, kind }: WebAssembly.ModuleImportDescriptor,
): RunError {
  const hint = /^wasi[_:]/.test(module)
    ? `Dunlin provides the calls of ${WASI_MODULE}. Build for wasm32-wasip1.`
    : `Add a module with the Alias ${quote(module)} to ImportModules, or build for wasm32-wasip1 rather than for a browser.`;
  return new RunError(
    "MissingImport",
    `${label} imports the ${kind} ${quote(name)} from ${quote(module)}, which nothing provides`,
    hint,
  );
}
