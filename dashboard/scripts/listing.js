// `data.html` comes from a template that escapes every value.
export default function ({data, parentElement, setTriggerValue}) {
  const holder = parentElement.querySelector(".listing") ?? parentElement.appendChild(document.createElement("div"));
  const focused = holder.contains(document.activeElement) && document.activeElement.dataset.sort;
  if (holder.drawn !== data.html) Object.assign(holder, {className: "listing", innerHTML: data.html, drawn: data.html});
  if (focused) holder.querySelector(`[data-sort=${CSS.escape(focused)}]`)?.focus();
  holder.onclick = ({target}) => {
    const {sort, patient} = target.closest("[data-sort], [data-patient]")?.dataset ?? {};
    if (sort) setTriggerValue("sort", sort);
    else if (patient && (target.matches("button") || getSelection().isCollapsed)) setTriggerValue("patient", patient);
  };
}
