// Whichever ancestor scrolls the page goes back to the top when the page is about something else.
export default function ({data, parentElement}) {
  if ((window.heartgraphSubject ?? data.subject) !== data.subject) {
    for (let holder = parentElement; holder; holder = holder.parentElement) holder.scrollTop = 0;
  }
  window.heartgraphSubject = data.subject;
}
