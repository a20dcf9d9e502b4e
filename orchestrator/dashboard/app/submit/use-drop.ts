import { useEffect, useRef, useState } from "preact/hooks";

/**
 * Accepts files that are dropped anywhere on the page, because the browser would otherwise open them.
 * Returns whether files are being dragged.
 */
export function useDrop(take: (files: File[]) => void): boolean {
  const [isDragging, setDragging] = useState(false);
  const latest = useRef(take);
  latest.current = take;
  useEffect(() => {
    const ended = new AbortController();
    const onDrag = (event: DragEvent): void => {
      // Dragged text is left to the editor.
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover");
      if (event.type === "drop") latest.current([...event.dataTransfer.files]);
    };
    for (const type of ["dragover", "dragleave", "drop"] as const)
      addEventListener(type, onDrag, { signal: ended.signal });
    return () => ended.abort();
  }, []);
  return isDragging;
}
