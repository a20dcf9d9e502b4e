/** An engine, a source or a publisher, with the parameters that its type defines. */
export interface Spec<Params = unknown> {
  Type: string;
  Params: Params;
}

export interface InputSource {
  Source: Spec;
  Alias?: string;
  Target: string;
}

/** A module given by its source rather than by its path among the inputs. */
export type ModuleSource = Omit<InputSource, "Target"> & { Target?: string };
export type ModuleRef = string | ModuleSource;
