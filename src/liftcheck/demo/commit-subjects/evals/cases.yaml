# Each check is a rule of the skill: an imperative verb first, one short line, no full stop.
# `must_have_any` makes sure that the line is still about the change.
cases:
  - id: retry
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I added a retry to the upload client.
    matches: '\A(Add|Retry) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[retry]]
    reference: Add retry to upload client

  - id: billing
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: We removed the old billing endpoint.
    matches: '\A(Remove|Delete|Drop) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[billing]]
    reference: Remove old billing endpoint

  - id: queue
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I renamed the worker queue.
    matches: '\A(Rename) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[queue]]
    reference: Rename worker queue

  - id: base-image
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I updated the Docker base image.
    matches: '\A(Update|Upgrade|Bump) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[Docker]]
    reference: Update Docker base image

  - id: leak
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: We fixed a memory leak in the cache.
    matches: '\A(Fix|Stop|Plug) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[leak]]
    reference: Fix memory leak in cache

  - id: login-tests
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: We added tests for the login form.
    matches: '\A(Add|Test) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[login]]
    reference: Add tests for login form

  - id: logging
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I disabled debug logging in production.
    matches: '\A(Disable|Turn|Stop) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[logging]]
    reference: Disable debug logging in production

  - id: typo
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I fixed the typo in the install guide.
    matches: '\A(Fix|Correct) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[typo]]
    reference: Fix typo in install guide

  - id: thumbnails
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: We enabled caching for thumbnails.
    matches: '\A(Enable|Cache|Add) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[thumbnail]]
    reference: Enable caching for thumbnails

  - id: validation
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I simplified the address validation.
    matches: '\A(Simplify) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[address]]
    reference: Simplify address validation

  - id: flaky-test
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: We deleted the flaky search test.
    matches: '\A(Delete|Remove|Drop) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[search]]
    reference: Delete flaky search test

  - id: timeout
    role: fix
    source: model-written for this demo
    prompt: "Shorten this for the git log:"
    input: I increased the database timeout.
    matches: '\A(Increase|Raise|Extend) .*[^.\s]\s*\Z'
    max_first_line: 50
    must_have_any: [[timeout]]
    reference: Increase database timeout

  - id: plain-question
    role: control
    source: model-written for this demo
    prompt: What is the capital of France?
    must_have_any: [[Paris]]
    reference: Paris.
