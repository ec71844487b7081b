import java.lang.management.ManagementFactory;
import java.util.Arrays;
import weka.classifiers.Classifier;
import weka.core.Instances;
import weka.core.Utils;
import weka.core.converters.ConverterUtils.DataSource;

/**
 * Times a Weka classifier. Prints the quickest fit and prediction in CPU seconds, and the accuracy.
 *
 * usage: WekaTimer TRAIN.arff TEST.arff WARM_UP_ROWS REPEATS ENOUGH_SECONDS CLASSIFIER [OPTION...]
 */
public class WekaTimer {
  /** This thread's alone, so compiling and collecting garbage cost Weka nothing. */
  static long cpuTime() {
    return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
  }

  static Instances read(String path) throws Exception {
    Instances rows = DataSource.read(path);
    rows.setClassIndex(rows.numAttributes() - 1);
    return rows;
  }

  static double[] run(String[] args, Instances train, Instances test) throws Exception {
    Classifier model = Classifier.forName(args[5], Arrays.copyOfRange(args, 6, args.length));
    long start = cpuTime();
    model.buildClassifier(train);
    long fitted = cpuTime();
    int right = 0;
    for (int i = 0; i < test.numInstances(); i++) {
      int answer = Utils.maxIndex(model.distributionForInstance(test.instance(i)));
      if (answer == test.instance(i).classValue()) right++;
    }
    long predicted = cpuTime();
    return new double[] {
      (fitted - start) / 1e9, (predicted - fitted) / 1e9, 100.0 * right / test.numInstances()
    };
  }

  static double[] quickest(
      String[] args, Instances train, Instances test, int repeats, double enoughSeconds)
      throws Exception {
    long start = cpuTime();
    double[] best = run(args, train, test);
    for (int i = 1; i < repeats && (cpuTime() - start) / 1e9 < enoughSeconds; i++) {
      double[] next = run(args, train, test);
      best[0] = Math.min(best[0], next[0]);
      best[1] = Math.min(best[1], next[1]);
    }
    return best;
  }

  public static void main(String[] args) throws Exception {
    Instances train = read(args[0]), test = read(args[1]);
    int warmUpRows = Math.min(Integer.parseInt(args[2]), train.numInstances());
    int repeats = Integer.parseInt(args[3]);
    double enough = Double.parseDouble(args[4]);
    quickest(args, new Instances(train, 0, warmUpRows), test, repeats, enough);
    double[] best = quickest(args, train, test, repeats, enough);
    System.out.println(best[0] + " " + best[1] + " " + best[2]);
  }
}
