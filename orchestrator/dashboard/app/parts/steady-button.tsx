import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { holdButtons, useSteady } from "./use-steady.ts";

interface SteadyButtonProps {
  label: string;
  look: "primary" | "danger";
  /** Why it is disabled, if it is. */
  obstacle?: string;
  isBusy?: boolean;
  onPress(): void;
}

/** A button whose effect can't be undone. It ignores a press that was meant for what was there before it. */
export function SteadyButton({
  label,
  look,
  obstacle,
  isBusy,
  onPress,
}: SteadyButtonProps): JSX.Element {
  const button = useRef<HTMLButtonElement>(null);
  const isSteady = useSteady(button, label);
  return (
    <button
      ref={button}
      type="button"
      class={look}
      disabled={obstacle !== undefined}
      title={obstacle}
      aria-disabled={!isSteady || undefined}
      aria-busy={isBusy}
      onClick={({ detail }) => {
        if (!isSteady || isBusy || detail > 1) return;
        holdButtons();
        onPress();
      }}
    >
      {label}
    </button>
  );
}
