"""Brings folded text back for one question.

Once for each compaction, `chunks` cuts the folded messages up and `index` files them under their `words`, `entities`
and `vectors`, beside a ledger of `corrections`. Then, for each question, `selection` runs these in turn:

    intent    what the wording asks for
    clues     where the things that it mentions occur, also under the other names in the `thesaurus`
    ranking   a score for every chunk
    gate      how much recall the question is worth
    focus     what can be left out once the question is settled
    packing   the best chunks that fit, with their corrections
    layout    the block
"""
