"""The last stage: model/, graph/ and coefficients/ in, predictions/ out."""
