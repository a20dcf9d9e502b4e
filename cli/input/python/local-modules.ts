import { readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { importsOf } from "./imports.ts";

export const NATIVE_EXTENSION = /\.(so|pyd)$/;

/** Finds the files beside a script that it may import. Nothing else is sent, since it may be secret or large. */
export class LocalModules {
  /** Paths below the directory, with forward slashes. */
  readonly files = new Set<string>();
  readonly #directory: string;
  readonly #listings = new Map<string, string[]>();
  #distributions: string[][] | undefined;

  constructor(directory: string) {
    this.#directory = directory;
  }

  addImportsOf(source: string, inPackage: string[] = []): void {
    for (const names of importsOf(source, inPackage))
      for (let length = 1; length <= names.length; length++)
        this.#addModule(names.slice(0, length));
  }

  #addModule(names: string[]): void {
    const path = names.join("/");
    if (this.#statsOf(`${path}/__init__.py`)?.isFile()) this.#addPackage(path);
    const parent = names.slice(0, -1);
    for (const file of this.#namesIn(parent.join("/"))) {
      const isNative = file.startsWith(`${names.at(-1)}.`) && NATIVE_EXTENSION.test(file);
      if (isNative || file === `${names.at(-1)}.py`) this.#addFile([...parent, file].join("/"));
    }
  }

  /** A package may import its own modules by computed names, so all of its code is sent. */
  #addPackage(path: string): void {
    if (!this.#addFile(`${path}/__init__.py`)) return;
    for (const name of this.#namesIn(path)) {
      const child = `${path}/${name}`;
      if (name.endsWith(".py") || NATIVE_EXTENSION.test(name)) this.#addFile(child);
      else if (this.#statsOf(`${child}/__init__.py`)?.isFile()) this.#addPackage(child);
    }
  }

  /** Returns whether the file is new. What pip installed with it, such as its data, comes along. */
  #addFile(path: string): boolean {
    if (this.files.has(path) || !this.#statsOf(path)?.isFile()) return false;
    this.files.add(path);
    if (path.endsWith(".py")) this.addImportsOf(this.#textOf(path), path.split("/").slice(0, -1));
    this.#distributions ??= this.#readDistributions();
    const index = this.#distributions.findIndex((paths) => paths.includes(path));
    if (index >= 0)
      for (const each of this.#distributions.splice(index, 1).flat()) this.#addFile(each);
    return true;
  }

  /** The files of each package that `pip install --target` has put here. */
  #readDistributions(): string[][] {
    return this.#namesIn("")
      .filter((name) => name.endsWith(".dist-info") && this.#statsOf(`${name}/RECORD`))
      .map((name) =>
        this.#textOf(`${name}/RECORD`)
          .split("\n")
          .map((line) => line.replace(/,.*/s, ""))
          .filter((path) => !/^\/|\\|(^|\/)(\.\.|__pycache__)\//.test(path)),
      );
  }

  #namesIn(path: string): string[] {
    const names =
      this.#listings.get(path) ??
      (this.#statsOf(path)?.isDirectory() ? readdirSync(join(this.#directory, path)) : []);
    this.#listings.set(path, names);
    return names;
  }

  #textOf(path: string): string {
    return readFileSync(join(this.#directory, path), "utf8");
  }

  /** Python can't import what it can't reach either. */
  #statsOf(path: string): Stats | undefined {
    try {
      return statSync(join(this.#directory, path));
    } catch {
      return undefined;
    }
  }
}
