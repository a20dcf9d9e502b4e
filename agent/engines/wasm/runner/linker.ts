import { RunError } from "../../../../core/base/failure.ts";
import { quote } from "../../../../core/base/messages.ts";
import { engineMessageOf } from "../../../../core/model/wasm/reader.ts";
import { OWN_EXPORT_PREFIX, OWN_MEMORIES } from "../binary/confine.ts";
import type { ModuleRequest, RunRequest } from "../runner-protocol.ts";
import { WASI_MODULE, type Wasi } from "../wasip1/wasi.ts";
import { bindHttpRequest, HTTP_IMPORT } from "./http-request.ts";
import { Memories } from "./memories.ts";
import type { Compiled } from "./module-cache.ts";
import { isMounted, loadModule } from "./module-files.ts";
import type { HostFunction, Store } from "./reuse/store.ts";
import { instancesFor, instantiateIn, type Session } from "./session.ts";

const LINKED_MODULES_MAX = 32;

interface Unit {
  label: string;
  compiled: Compiled;
  /** The units that this one imports from, by module name. */
  providers: Map<string, Unit>;
  instance?: WebAssembly.Instance;
}

/** Finds a task's modules, divides its memory limit among them, and instantiates them in order. */
export class Linker {
  readonly #session: Session;
  readonly #request: RunRequest;
  readonly #wasi: Wasi;
  /** Each provider comes before the units that import from it. */
  readonly #units = new Map<string, Unit>();
  readonly #seen = new Set<string>();

  constructor(session: Session) {
    this.#session = session;
    this.#request = session.request;
    this.#wasi = session.wasi;
  }

  /** Returns the entry module's exports. Start functions run here, so this can trap or exit. */
  link(request: ModuleRequest, compiled: Compiled): WebAssembly.Exports {
    for (const module of this.#request.imports) this.#load(module);
    const entry = this.#load(request, compiled);
    const units = [...this.#units.values()];
    const modules = units.map(({ compiled }) => compiled);
    const { program, reset } = instancesFor(this.#session, modules, this.#wasi, (store) => {
      const memories = new Memories(modules, this.#request.memoryBytesMax);
      for (const unit of units) this.#instantiate(unit, memories, store);
      return entry.instance?.exports ?? {};
    });
    reset?.();
    return program;
  }

  #load(request: ModuleRequest, given?: Compiled): Unit {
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
    const compiled = given ?? loadModule(request, this.#session);
    if ("instantiate" in compiled) {
      const hint = "Build it for wasm32-wasip1, or compose it into an EntryModule that is one too.";
      throw new RunError(
        "InvalidModule",
        `${label} is a component, which no core module can import`,
        hint,
      );
    }
    const providers = new Map<string, Unit>();
    for (const wanted of compiled.imports) {
      const isOurs =
        wanted.module === WASI_MODULE || isHttpRequest(wanted) || wanted.module === OWN_MEMORIES;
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

  #instantiate(unit: Unit, memories: Memories, store?: Store<Wasi>): void {
    const { label, compiled, providers } = unit;
    const own = memories.create(compiled);
    const imported: WebAssembly.Memory[] = [];
    const mainMemory = (): WebAssembly.Memory | undefined => imported[compiled.mainMemory];
    const fromHost = (select: (wasi: Wasi) => unknown): unknown => {
      const call = select(this.#wasi);
      return call && store ? store.forward(select as (wasi: Wasi) => HostFunction) : call;
    };
    const resolve = (wanted: WebAssembly.ModuleImportDescriptor): unknown => {
      const { module, name } = wanted;
      if (module === WASI_MODULE) return fromHost((wasi) => wasi.bind(name, mainMemory));
      if (isHttpRequest(wanted)) return fromHost(() => bindHttpRequest(mainMemory));
      if (module === OWN_MEMORIES) return own[name];
      const provider = providers.get(module);
      // No module may call the functions that save and restore another.
      if (provider?.compiled.isResettable && name.startsWith(OWN_EXPORT_PREFIX)) return undefined;
      return provider?.instance?.exports[name];
    };

    // These objects have no prototype, because the guest chooses the keys.
    const imports: Record<string, Record<string, unknown>> = Object.create(null);
    for (const wanted of compiled.imports) {
      const value = resolve(wanted);
      if (value === undefined) throw missingImport(label, wanted);
      if (value instanceof WebAssembly.Memory) imported.push(value);
      const namespace = imports[wanted.module] ?? Object.create(null);
      namespace[wanted.name] = value;
      imports[wanted.module] = namespace;
    }
    try {
      unit.instance = instantiateIn(store, compiled, imports as WebAssembly.Imports);
    } catch (error) {
      if (!(error instanceof WebAssembly.LinkError)) throw error;
      throw new RunError(
        "MissingImport",
        `${label} can't be linked: ${engineMessageOf(error)}`,
        "Check the import's type.",
      );
    }
    this.#session.instances.add(unit.instance);

    // By WASI's convention, `_initialize` runs the constructors of a module that has no `_start`.
    const { _initialize } = unit.instance.exports;
    if (typeof _initialize === "function" && this.#request.entrypoint !== "_initialize")
      _initialize();
  }
}

function isHttpRequest({ module, name }: WebAssembly.ModuleImportDescriptor): boolean {
  return module === HTTP_IMPORT.module && name === HTTP_IMPORT.name;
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
