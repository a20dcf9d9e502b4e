import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Cell } from "../state/cell.ts";

/** The typical maximum gap in a double click. A person also needs about this long to see a change. */
const STEADY_AFTER_MS = 500;

const presses = new Cell<undefined>(undefined);

/** Disables every button briefly, because the second tap of a double tap may land on any of them. */
export function holdButtons(): void {
  presses.set(undefined);
}

/**
 * Whether a button's label and position have been stable for long enough that a click is intended. A
 * button in a dialog waits only after the dialog opens, because the page can't move it.
 */
export function useSteady(
  button: RefObject<HTMLElement | null>,
  label: string,
  { isInDialog = false } = {},
): boolean {
  const [isSteady, setSteady] = useState(false);
  const timer = useRef<ReturnType<typeof setTimeout>>(undefined);
  const last = useRef<string>(undefined);
  const hold = (): void => {
    setSteady(false);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => setSteady(true), STEADY_AFTER_MS);
  };
  useLayoutEffect(() => {
    const box = isInDialog ? undefined : button.current?.getBoundingClientRect();
    const position = box && [box.left + scrollX, box.top + scrollY].map(Math.round);
    const current = `${label} ${position}`;
    if (current !== last.current) hold();
    last.current = current;
  });
  useLayoutEffect(() => {
    const unwatch = isInDialog ? undefined : presses.watch(hold);
    return () => {
      unwatch?.();
      clearTimeout(timer.current);
    };
  }, []);
  return isSteady;
}
