# The two papers' items by their number. conf/claims/ lists them.
.PHONY: items report
make_item = $(BIN)/python -m scripts.papers $@ --profile $(PROFILE) $(if $(REDRAW),--redraw) $(ARGS)

items: setup ## List the papers' figures and tables, such as environment-figure3, with the data and time that each needs
	@$(BIN)/python -m scripts.papers items

environment-%: setup
	$(make_item)

boosting-%: setup
	$(make_item)

report: setup ## Redraw, then compile both papers' items and verdicts into results/report.pdf; it needs pdflatex
	@command -v pdflatex >/dev/null || { echo "make report needs pdflatex, as in Debian's texlive-latex-recommended." >&2; exit 1; }
	$(BIN)/python run.py redraw $(ARGS)
	$(BIN)/python -m scripts.papers report
