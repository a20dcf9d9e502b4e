import { Reader, type Scan } from "./reader.ts";
import { HEADER_BYTES } from "./sections.ts";

export const COMPONENT_SECTION = { coreModule: 1, component: 4, import: 10 } as const;

/** A component's own sections, in order. Unlike those of a module, they may repeat. */
export function sectionsOfComponent(
  component: Uint8Array,
  scan?: Scan,
): { id: number; body: Uint8Array }[] {
  const reader = new Reader(component.subarray(HEADER_BYTES), scan);
  const sections = [];
  while (!reader.isAtEnd) sections.push({ id: reader.byte(), body: reader.sized() });
  return sections;
}
