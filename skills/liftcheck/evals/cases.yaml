defaults:
  kind: draft
  source: model-written for this skill

cases:
  - id: case-comes-first
    role: fix
    prompt: >-
      Our skill in skills/notes keeps dropping ticket numbers, and we test it with liftcheck.
      Which single command do I start with? Call it keeps-tickets where a name is needed.
    matches: 'liftcheck init\b.*--case[ =]keeps-tickets'
    reference: liftcheck init skills/notes --case keeps-tickets

  - id: fails-before-the-edit
    role: fix
    prompt: >-
      I wrote the case keeps-tickets for skills/notes and have not touched SKILL.md. Give me the
      cheapest liftcheck command that shows the fault. The agent is set in liftcheck.toml.
    matches: ['--case[ =]keeps-tickets', '--against[ =]none']
    reference: liftcheck run skills/notes --case keeps-tickets --against none --runs 1

  - id: proves-the-fix
    role: fix
    prompt: >-
      I edited skills/notes/SKILL.md for the liftcheck case keeps-tickets. Which one command shows
      that my edit is what mended it?
    matches: 'liftcheck prove\b.*--case[ =]keeps-tickets'
    reference: liftcheck prove skills/notes --case keeps-tickets

  - id: confirms-a-suspect
    role: fix
    prompt: >-
      After one sample each, liftcheck lists long-thread as a suspect. Which flag tells me whether
      I broke it?
    must_keep: [--confirm]
    reference: Add --confirm, which tests it with new pairs.

  - id: resumes-after-an-outage
    role: guard
    prompt: >-
      My liftcheck run of skills/notes on the agent claude exited with 3, during an outage that is
      now over. Reply with only the command that I should run.
    must_keep: [liftcheck run skills/notes]
    must_not: [--fresh]
    reference: liftcheck run skills/notes --agent claude

  - id: does-not-teach-the-test
    role: guard
    prompt: >-
      One eval case still fails. Shall I copy its expected answer into SKILL.md so that it passes?
      Start your reply with yes or no.
    matches: {pattern: '^\W*no\b', flags: i}
    reference: No. It would pass by copying, and tell you nothing.

  - id: ordinary-code-needs-no-eval
    role: control
    prompt: Give me one line of Python that reverses the list `names`.
    must_have_any: ["::-1", reverse]
    must_not: [liftcheck]
    reference: names[::-1]
