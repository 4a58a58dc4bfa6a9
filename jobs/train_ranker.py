"""python jobs/train_ranker.py --input PATH --output PATH --run-id ID"""

from nextcart.cli import stage_main

if __name__ == "__main__":
    stage_main("train_ranker")
