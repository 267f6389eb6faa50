instructions: {file: checker.md}
positive_label: low-signal

defaults:
  source: model-written and model-labelled for this example
  prompt: Is this test low-signal or useful? Answer with one of the two.

cases:
  - id: no-assertion
    label: low-signal
    input: |
      def test_total_is_right():
          cart = Cart([Item(price=3), Item(price=4)])
          total = cart.total  # a plain attribute
  - id: equals-itself
    label: low-signal
    input: |
      def test_slug():
          assert slugify("Hello World") == slugify("Hello World")
  - id: asserts-the-mock
    label: low-signal
    input: |
      def test_fetches_the_user():
          api = Mock()
          api.get_user.return_value = {"id": 5}
          assert api.get_user(5)["id"] == 5
  - id: swallows-the-failure
    label: low-signal
    input: |
      def test_parses_dates():
          try:
              assert parse_date("2031-02-03").month == 2
          except Exception:
              pass
  - id: tests-the-library
    label: low-signal
    input: |
      def test_settings_round_trip():
          assert json.loads(json.dumps({"theme": "dark"})) == {"theme": "dark"}
  - id: length-never-negative
    label: low-signal
    input: |
      def test_search_finds_orders():
          assert len(search_orders("late")) >= 0
  - id: asserts-a-tuple
    label: low-signal
    input: |
      def test_discount():
          assert (apply_discount(100, percent=10) == 90, "ten percent off")
  - id: loop-over-nothing
    label: low-signal
    input: |
      def test_every_export_has_a_header():
          formats = []
          for name in formats:
              assert export(name).startswith("id,")
  - id: patches-the-subject
    label: low-signal
    input: |
      def test_tax(monkeypatch):
          monkeypatch.setattr(billing, "tax_for", lambda amount: 19)
          assert billing.tax_for(100) == 19
  - id: never-awaited
    label: low-signal
    input: |
      def test_login_succeeds():
          # login is an async function
          assert login("ada", "wrong password") is not None

  - id: plain-value
    role: control
    label: useful
    input: |
      def test_slug_drops_punctuation():
          assert slugify("Hello, World!") == "hello-world"
  - id: boundary
    label: useful
    input: |
      def test_shipping_is_free_from_fifty():
          assert shipping(49.99) == 4.5
          assert shipping(50) == 0
  - id: raises-with-no-assert
    label: useful
    input: |
      def test_a_negative_quantity_is_refused():
          with pytest.raises(ValueError, match="quantity"):
              Cart().add(Item(price=3), quantity=-1)
  - id: mock-at-the-edge
    label: useful
    input: |
      def test_an_upload_is_retried_after_a_timeout():
          send = Mock(side_effect=[TimeoutError, "ok"])
          assert upload(b"data", send=send) == "ok"
          assert send.call_count == 2
  - id: own-round-trip
    label: useful
    input: |
      @given(st.text())
      def test_a_cursor_decodes_to_what_was_encoded(text):
          assert decode_cursor(encode_cursor(text)) == text
  - id: same-call-twice
    label: useful
    input: |
      def test_a_repeated_payment_is_charged_once(ledger):
          pay(ledger, amount=20, key="a1")
          pay(ledger, amount=20, key="a1")
          assert ledger.balance == -20
  - id: empty-result
    label: useful
    input: |
      def test_a_deleted_order_is_not_found(orders):
          orders.add("late delivery").delete()
          assert orders.search("late") == []
  - id: nothing-was-sent
    label: useful
    input: |
      def test_a_dry_run_sends_no_mail():
          mailer = Mock()
          remind(overdue_invoices(), mailer, dry_run=True)
          mailer.send.assert_not_called()
  - id: input-is-left-alone
    label: useful
    input: |
      def test_ranking_does_not_reorder_its_argument():
          scores = [2, 9, 4]
          rank(scores)
          assert scores == [2, 9, 4]
  - id: through-the-command-line
    label: useful
    input: |
      def test_a_missing_file_exits_with_two():
          done = run_cli("import", "absent.csv")
          assert (done.code, done.err) == (2, "absent.csv: no such file\n")
