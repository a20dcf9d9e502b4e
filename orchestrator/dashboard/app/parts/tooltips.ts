import { currentUrl } from "../state/location.ts";

const GAP_PX = 8;

/**
 * A touch screen never shows a `title`, so a tap or a click shows it in a popover. Links and enabled
 * buttons are left out, because a tap on them does something else.
 */
export function showTooltipsOnTap(): void {
  let shown: HTMLElement | undefined;
  const hide = (): void => shown?.remove();
  // A disabled button gets no click, but it does get pointer events.
  addEventListener("pointerup", ({ target }) => {
    if (!(target instanceof Element) || shown?.contains(target)) return;
    hide();
    const owner = target.closest<HTMLElement>("[title]");
    if (owner?.title && !target.closest("a, button:enabled")) shown = showTitleOf(owner);
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && hide());
  addEventListener("resize", hide);
  currentUrl.watch(hide);
}

function showTitleOf(owner: HTMLElement): HTMLElement {
  const tooltip = Object.assign(document.createElement("div"), {
    className: "tooltip",
    popover: "manual",
    role: "tooltip",
    textContent: owner.title,
  });
  document.body.append(tooltip);
  tooltip.showPopover();
  const { left, top, bottom } = owner.getBoundingClientRect();
  const { offsetWidth, offsetHeight } = tooltip;
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = bottom + GAP_PX + offsetHeight <= clientHeight;
  const x = Math.max(GAP_PX, Math.min(left, clientWidth - offsetWidth - GAP_PX));
  const y = fitsBelow ? bottom + GAP_PX : top - GAP_PX - offsetHeight;
  tooltip.style.left = `${scrollX + x}px`;
  tooltip.style.top = `${scrollY + y}px`;
  return tooltip;
}
