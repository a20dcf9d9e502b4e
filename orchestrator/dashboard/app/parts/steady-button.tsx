import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { holdButtons, useSteady } from "./use-steady.ts";

interface SteadyButtonProps {
  label: string;
  variant: "primary" | "danger";
  /** The reason why the button is disabled. */
  disabledReason?: string;
  isBusy?: boolean;
  onPress(): void;
}

/** A button for an irreversible action. It ignores clicks just after it appears, moves or changes. */
export function SteadyButton(props: SteadyButtonProps): JSX.Element {
  const { label, variant, disabledReason, isBusy, onPress } = props;
  const button = useRef<HTMLButtonElement>(null);
  const isSteady = useSteady(button, label);
  return (
    <button
      ref={button}
      type="button"
      class={variant}
      disabled={disabledReason !== undefined}
      title={disabledReason}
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
