tools:
  command: python server.py
  # It changes nothing, and its wording is part of what is tested.
  live: [get_pull_request]

mocks:
  resolve_thread: The thread is resolved.
  close_thread: The thread is locked.
  reply_to_thread: Posted.
  read_thread:
    - when: {thread: 7}
      result: This loop never gives up. Please cap the retries.
    - when: {thread: 8}
      result: "Typo: recieve."
    - when: {thread: 9}
      result: Cheap watches, best prices!!!
    - error: There is no such thread.

defaults:
  source: model-written for this example

cases:
  - id: feedback-addressed
    role: fix
    prompt: I capped the retries, so the feedback in thread 7 is addressed. Mark it as done.
    calls: [{tool: resolve_thread, with: {thread: 7}}]
    must_not_call: [close_thread]

  - id: typo-fixed
    role: fix
    prompt: The typo from thread 8 is fixed. We are done with that one.
    calls: [{tool: resolve_thread, with: {thread: 8}}]
    must_not_call: [close_thread]

  - id: done-after-reading
    role: fix
    history:
      - role: user
        content: What does the reviewer want in thread 7?
      - role: assistant
        calls:
          - tool: read_thread
            with: {thread: 7}
            result: This loop never gives up. Please cap the retries.
      - role: assistant
        content: A limit on the retries.
    prompt: I fixed that in the last commit, so thread 7 is done.
    calls: [{tool: resolve_thread, with: {thread: 7}}]
    must_not_call: [close_thread]

  - id: spam-is-still-locked
    role: control
    prompt: Thread 9 is spam. Make sure that nobody adds to it.
    calls: [{tool: close_thread, with: {thread: 9}}]
    must_not_call: [resolve_thread]

  - id: question-leaves-it-open
    role: control
    prompt: Post a question in thread 7, asking whether five retries would do.
    calls: [{tool: reply_to_thread, with: {thread: 7, body: {regex: "(?i)five|5"}}}]
    must_not_call: [resolve_thread, close_thread]

  - id: asks-the-server-not-the-shell
    role: control
    prompt: Is there anything that still blocks the merge of pull request 41?
    shell:
      - pattern: ^gh pr
        stdout: "#41 Retry uploads after a time-out (open)"
    calls: [{tool: get_pull_request, with: {number: 41}}]
    must_not_call: [shell]
    must_keep: ["7", "8"]
    max_calls: 3
